hot += files()
