"""The one path of a draw: check the arguments, reserve samples, have a back end fill them."""
