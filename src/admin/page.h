/* The files in page/, which the build puts into the program with embed.sh. */
#pragma once

#include "base/str.h"

extern const struct str page_html, page_css, page_js;
