"""Deleting what is stored: `txst gc` and `txst data erase`. Each makes a plan, which a dry run only prints."""
