# Turns Sailor's profile of OPT-350 on GH200 into a layer table and a link table, in `work`.
function cell(name) { return $at[name] }
BEGIN {
    OFS = ","; CONVFMT = OFMT = "%.12g"; layers = work "/layers.csv"; links = work "/links.csv"
    print "cutpoint,microbatch,tp,forward_s,backward_s,update_s,parameters,saved_bytes,output_bytes" >layers
    print "operation,ranks,nodes,bytes,time_s" >links
}
FNR == 1 { split("", at); for (i = 1; i <= NF; i++) at[$i] = i; next }

("params" in at) && cell("model") == "OPT-350" {
    for (i = cell("first_layer"); i <= cell("last_layer"); i++) {
        parameters[cell("tp"), i] = cell("params")
        saved[cell("tp"), i] = cell("saved_bytes")
        output[cell("tp"), i] = cell("output_bytes")
    }
    count = i
}

# Bytes are for one sequence there, and the update's time is for all layers.
("fwd_s" in at) && cell("model") == "OPT-350" && cell("gpu") ~ /^GH/ {
    tp = cell("tp"); size = cell("mbs")
    for (i = cell("first_layer"); i <= cell("last_layer"); i++)
        print i, size, tp, cell("fwd_s"), cell("bwd_s"), cell("update_s") / count, parameters[tp, i],
            saved[tp, i] * size, output[tp, i] * size >layers
}

("c2" in at) && cell("scope") == "inter" && cell("gpu_a") ~ /^GH/ && cell("gpu_b") ~ /^GH/ && cell("gpus_a") == 1 {
    for (bytes = 2 ^ 20; bytes <= 2 ^ 30; bytes *= 2) {
        x = log(bytes / 1e6) / log(2)
        print "send", 2, 2, bytes, bytes / (cell("c2") * x * x + cell("c1") * x + cell("c0")) / 1e9 >links
    }
}
