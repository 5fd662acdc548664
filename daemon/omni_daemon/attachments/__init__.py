"""Reading, weighing and converting one image or PDF."""
