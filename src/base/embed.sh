#!/bin/sh
# Prints C that defines each file as a `struct str`: page.css becomes page_css.
# usage: embed.sh HEADER FILE...
set -eu

echo "#include \"$1\""
shift
for file; do
    name=$(basename "$file" | tr . _)
    echo "static const unsigned char ${name}_bytes[] = {"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo "};"
    echo "const struct str $name = {(const char *)${name}_bytes, sizeof(${name}_bytes)};"
done
