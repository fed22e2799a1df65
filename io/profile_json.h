/* A profile's contents as JSON. */
#ifndef SC_PROFILE_JSON_H
#define SC_PROFILE_JSON_H
#include "io/json.h"
#include "profile/profile.h"

json_t *sc_profile_json(const sc_profile *profile); /* The caller owns it. */

#endif
