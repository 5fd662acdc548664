"""Long runs against faults and load: `make soak`. The suite runs a short slice of each."""
