typedef int sc_placement_unit;
