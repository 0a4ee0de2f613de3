"""From a folder, a file, a download or a recipe to a listing of its images."""
