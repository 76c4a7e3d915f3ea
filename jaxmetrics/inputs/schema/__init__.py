"""What the data mean: classes, columns and groups. It is decided here, with nothing compiled."""
