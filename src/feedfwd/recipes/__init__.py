"""What makes each family need no tuning: a `Problem` in, a fitted module out."""
