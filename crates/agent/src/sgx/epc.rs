//! The size of the Enclave Page Cache, from CPUID.

const SGX_LEAF: u32 = 0x12;

/// The registers EAX to EDX for a leaf and sub-leaf.
#[cfg(target_arch = "x86_64")]
fn cpuid(leaf: u32, sub_leaf: u32) -> [u32; 4] {
    let result = std::arch::x86_64::__cpuid_count(leaf, sub_leaf);
    [result.eax, result.ebx, result.ecx, result.edx]
}

#[cfg(not(target_arch = "x86_64"))]
fn cpuid(_: u32, _: u32) -> [u32; 4] {
    [0; 4]
}

pub(super) fn bytes() -> u64 {
    sum_sections(cpuid)
}

/// From sub-leaf 2 on, each one of type 1 describes a section. ECX has bits 12 to 31 of its size, and EDX bits 32 to 51.
fn sum_sections(cpuid: impl Fn(u32, u32) -> [u32; 4]) -> u64 {
    let has_sgx = cpuid(0, 0)[0] >= SGX_LEAF && cpuid(7, 0)[1] & 0b100 != 0;
    let sections = (2..66)
        .map(|sub_leaf| cpuid(SGX_LEAF, sub_leaf))
        .take_while(|[eax, ..]| has_sgx && eax & 0xf == 1);
    sections
        .map(|[.., ecx, edx]| u64::from(edx & 0xf_ffff) << 32 | u64::from(ecx & 0xffff_f000))
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sections_are_summed_only_on_a_processor_with_sgx() {
        let processor = |features: u32| {
            move |leaf, sub_leaf| match (leaf, sub_leaf) {
                (0, _) => [0x16, 0, 0, 0],
                (7, _) => [0, features, 0, 0],
                (_, 2) => [0x7020_0001, 0, 0x05d8_0001, 0],
                (_, 3) => [1, 0, 1, 2],
                _ => [0; 4],
            }
        };
        assert_eq!(sum_sections(processor(0b100)), 0x05d8_0000 + (8 << 30));
        assert_eq!(sum_sections(processor(0)), 0);
    }
}
