"""What is stored about conversations, and the transactions that change it."""
