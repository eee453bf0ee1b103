/* Each unit test program is main.c plus one file that defines this. */
#pragma once

#include <check.h>

void add_tests(TCase *tests);
