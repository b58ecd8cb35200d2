"""What a safety filter did, call by call: the file, its writer and reader, and its summary."""
