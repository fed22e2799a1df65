#!/usr/bin/env bats
load kills

@test "no clock stays locked after 100 seeded kills" {
    seeded_kills 100
}
