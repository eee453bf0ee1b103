/* What counts as a credential, which one upstream's request must not carry to another. */
#pragma once

#include "http/head.h"

/* Takes each credential field out of the head. */
void credentials_remove(struct head *request);

/* Whether the target's query has a parameter that is named like one. */
bool credentials_in_query(struct str target);
