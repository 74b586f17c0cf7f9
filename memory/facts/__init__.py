"""Lasting facts about people: keeping, recalling and extracting them, and where each may be used."""
