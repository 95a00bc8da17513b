"""Reading calls from text, in each syntax that models write. Nothing is evaluated."""
