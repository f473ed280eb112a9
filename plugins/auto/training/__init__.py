"""`mottrack train auto`."""
