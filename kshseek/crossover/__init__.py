"""`kshseek crossover`: a controlled experiment that attributes answers to training rows."""
