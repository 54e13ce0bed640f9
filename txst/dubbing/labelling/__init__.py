"""Screen labels from the picture: which words of a script are spoken by a mouth that is in view."""
