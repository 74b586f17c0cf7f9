"""Each person signs in to a server as themselves, by OAuth."""
