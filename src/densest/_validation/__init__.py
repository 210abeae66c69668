"""Tables, labels and parameters in; clean values out, or an error that names the cause."""
