//! Lets go of the program's pages that only its start needed.
//!
//! With each page of code that runs, the kernel maps its neighbours too, and from then on holds them
//! as in use. A start runs a little of everything, so it leaves half of the program resident.
#![expect(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::thread;
use std::time::Duration;

/// By then a start is over, and so are the calls that waited for it.
const AFTER: Duration = Duration::from_secs(1);

/// A multiple of the page size on every machine.
const LARGEST_PAGE: usize = 64 * 1024;

/// The pages stay in the page cache, and one that is needed again comes back from there.
pub fn shed_after_start() {
    // A debugger's breakpoints would go with them.
    if cfg!(debug_assertions) {
        return;
    }
    let _only_a_saving = thread::Builder::new().spawn(|| {
        thread::sleep(AFTER);
        shed();
    });
}

fn shed() {
    // SAFETY: the callback has the signature that is asked for, and needs no data.
    unsafe { libc::dl_iterate_phdr(Some(unmap_what_is_clean), std::ptr::null_mut()) };
}

/// The first object is the program itself. Other processes keep its libraries in use anyway.
unsafe extern "C" fn unmap_what_is_clean(
    program: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut c_void,
) -> c_int {
    const STOP: c_int = 1;

    // SAFETY: the loader passes a valid description, whose headers stay mapped.
    let (base, headers) = unsafe {
        let libc::dl_phdr_info { dlpi_addr, dlpi_phdr, dlpi_phnum, .. } = *program;
        (dlpi_addr, std::slice::from_raw_parts(dlpi_phdr, dlpi_phnum.into()))
    };

    let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
    for segment in loaded.filter(|segment| segment.p_flags & libc::PF_W == 0) {
        let (Ok(start), Ok(length)) =
            (usize::try_from(base + segment.p_vaddr), usize::try_from(segment.p_filesz))
        else {
            continue;
        };
        let first = start.next_multiple_of(LARGEST_PAGE);
        let whole_pages = (start + length).saturating_sub(first) / LARGEST_PAGE * LARGEST_PAGE;
        // SAFETY: these pages lie inside a segment that the kernel mapped read-only from the
        // program's file, so that file gives the same bytes back.
        unsafe { libc::madvise(first as *mut c_void, whole_pages, libc::MADV_DONTNEED) };
    }
    STOP
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::hint::black_box;
    use std::os::unix::fs::FileExt;

    /// So large that no neighbour brings its middle back.
    static CONSTANT: [u8; 5 << 20] = [7; 5 << 20];

    fn is_mapped(byte: &u8) -> bool {
        // SAFETY: it only asks.
        let page_size = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap();
        let page = std::ptr::from_ref(byte).addr() / page_size;
        let mut entry = [0; 8];
        let pages = File::open("/proc/self/pagemap").unwrap();
        pages.read_exact_at(&mut entry, 8 * page as u64).unwrap();
        u64::from_ne_bytes(entry) >> 63 == 1
    }

    #[test]
    fn a_page_that_was_read_goes_and_comes_back_the_same() {
        let middle = black_box(&CONSTANT[CONSTANT.len() / 2]);
        let read = || black_box(*black_box(middle));
        assert_eq!((read(), is_mapped(middle)), (7, true));
        super::shed();
        assert_eq!((is_mapped(middle), read()), (false, 7));
    }
}
