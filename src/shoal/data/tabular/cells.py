from shoal.data.tabular.numbers import NO_NUMBER, Numbers

__all__ = ["NO_NUMBER", "Numbers"]
