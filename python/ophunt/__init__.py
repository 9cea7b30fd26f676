"""The part of ophunt that lives inside the user's process."""
