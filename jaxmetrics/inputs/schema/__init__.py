"""What the data mean: classes, columns and groups. It is decided here, with nothing compiled.

- schema.py has the `Schema`, and resolve.py puts one together from the files below.
- classes.py numbers the labels, and says which class each of several columns is for.
- single_column.py says which class a single column is for.
- positive.py decides the positive class.
- declared.py has the rules for the classes that a stream was told beforehand.
- box_classes.py numbers the labels of boxes, and bio.py reads the tags of entities.
- groups.py numbers the groups.
- names.py, roles.py and label_lists.py compare names and labels.
"""
