"""Environments in WSL2: a private distribution, and forwarding a command to the tool inside it."""
