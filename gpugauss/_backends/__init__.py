"""The devices. Each fills an array with the values of a job."""
