"""What `provision convert` runs inside environments, on their Pythons from 3.6 on."""
