"""The back ends, one per kind of device. Each fills an array with the values of a job."""
