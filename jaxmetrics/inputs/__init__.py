"""From the data that users hold to clean arrays: conversion, shapes, masks and classes.

`reader.py` is the one way in. The folders are what it draws on:

- containers/ knows other libraries' types, such as data frames.
- schema/ decides what the data mean: the classes, the positive one, the columns and the groups.
- kinds/ has each family of metrics' rules for its two arguments.
"""
