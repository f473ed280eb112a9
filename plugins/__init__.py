"""The built-in components. They register through entry points, as any third party would."""
