"""Video files and the faces in pictures, for both products."""
