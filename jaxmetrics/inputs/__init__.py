"""From the data that users hold to clean arrays: conversion, shapes, masks and classes."""
