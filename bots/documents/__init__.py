"""Bytes to text, tables or an image, in a capped child process."""
