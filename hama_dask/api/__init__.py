"""The entry points: they check arguments and call the layers below."""
