"""Readers for the controllers that SCOTS, dtControl, PRISM and Storm write."""

from pleatnet.lookup.readers.controllers.formats import read_controller
