def slowly(array, steps=20_000):
    """OpenCL C that takes long on any device and changes nothing. No compiler can fold the chain, or drop it."""
    return f"""{{
        uint chain = get_global_id(0);
        for (int link = 0; link < {steps}; link++) chain = (chain ^ chain >> 7) * 2654435761u + 1;
        if (chain == 0x5eed5eedu) {array}[0] = 0;
    }}"""
