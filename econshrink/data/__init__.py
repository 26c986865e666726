"""From frames, arrays and formulas to one clean sample, with every input error."""
