"""The classes that users call; the statistics live here."""
