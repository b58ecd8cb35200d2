"""The bodies that geometric constraints act on."""
