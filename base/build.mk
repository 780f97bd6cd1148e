# Compiled into each library that needs it: a provider may run under another vendor's libdat2.
BASE := $(wildcard base/*.c)
