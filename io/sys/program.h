/* Finding the programs that are installed together. */
#pragma once

/* The path of a program in the directory of the running one. Free it. */
char *program_beside(const char *name);
