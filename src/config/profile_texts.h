/* The files in profiles/, which the build turns into C. */
#pragma once

#include "base/str.h"

extern const struct str openai_yaml, anthropic_yaml, stripe_yaml, aws_yaml, github_yaml, git_yaml;
