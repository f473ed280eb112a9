"""`track`: one video or camera, frame by frame."""
