// The memory in which one thread works on one geometry. scratch.py lays it out.
#include "../../runtime/kernels/common.cuh"

// A geometry that needs more edges than `room` is tried again with more.
struct Scratch {
    void* bytes;
    i64 room, bytes_each, slots;
};

// A bump allocator, which hands out arrays from the front. A copy of it keeps a place to come back
// to.
class Arena {
    char *at, *end;

   public:
    DEVICE Arena(const Scratch& scratch, i64 item)
        : at((char*)scratch.bytes + item % scratch.slots * scratch.bytes_each),
          end(at + scratch.bytes_each) {}

    // Returns null once the memory has run out, and in all later calls.
    template <class T>
    DEVICE T* take(i64 count) {
        const i64 size = (count * (i64)sizeof(T) + 15) / 16 * 16;
        if (!at || size > end - at) return at = nullptr, nullptr;
        return at += size, (T*)(at - size);
    }
};

// These say why a row has no result, and stand in place of its size.
enum { NEEDS_ROOM = -1, IN_DOUBT = -2 };
