"""`twiceshy eval`: asks a file of questions as the bot would be asked, and checks the answers."""
