// Remembers who has touched each element during a launch on the emulator.

extern "C" void* calloc(size_t, size_t) noexcept;
extern "C" void free(void*) noexcept;
extern "C" int memcmp(const void*, const void*, size_t) noexcept;

namespace races {

// Groups count from 1, so that zeros mean nobody. `phase` counts the barriers that the group has passed.
struct Visitor {
    int group, lane, phase;
};
constexpr int several = -1;

enum Kind { loaded, stored, updated };

struct Element {
    const void* address;
    Visitor visitors[3];
};

static Element* table;
static size_t capacity, count, finished;

static Element& place_of(const void* address) {
    size_t place = (size_t)address * 0x9E3779B97F4A7C15 >> 32;
    while (table[place &= capacity - 1].address && table[place].address != address) ++place;
    return table[place];
}

static Element& element_at(const void* address) {
    if (2 * count >= capacity) {
        Element* const old = table;
        const size_t size = capacity;
        table = (Element*)calloc(capacity = size ? 4 * size : 1024, sizeof(Element));
        for (size_t k = 0; k < size; ++k)
            if (old[k].address) place_of(old[k].address) = old[k];
        free(old);
    }
    Element& element = place_of(address);
    count += !element.address;
    element.address = address;
    return element;
}

struct Watch {
    Visitor self;

    __noinline__ ~Watch() {
        if (++finished < (size_t)gridDim.x * blockDim.x * blockDim.y) return;
        free(table);
        table = nullptr;
        capacity = count = finished = 0;
    }

    // Stores of the same bits do not race with each other.
    void visit(const void* address, Kind kind, bool is_shared, bool is_change, int line) const {
        Element& element = element_at(address);
        for (int other = loaded; other <= updated; ++other) {
            Visitor& last = element.visitors[other];
            if (is_shared && last.group != self.group) last = {};
            const bool is_unordered =
                last.group && (last.group != self.group || (last.phase == self.phase && last.lane != self.lane));
            if (is_unordered && (other != kind || is_change)) emulator::state.fault("a data race", line);
            if (other != kind) continue;
            if (!is_unordered) last = self;
            else (last.group == self.group ? last.lane : last.group) = several;
        }
    }

    template <class T> __noinline__ T& load(T& element, bool is_shared, EMULATOR_LINE) const {
        visit(&element, loaded, is_shared, false, line);
        return element;
    }

    template <class T, class Value>
    __noinline__ void store(T& element, bool is_shared, Value given, EMULATOR_LINE) const {
        const T value = given;
        visit(&element, stored, is_shared, memcmp(&element, &value, sizeof value), line);
        element = value;
    }

    template <class T> __noinline__ T& update(T& element, bool is_shared, EMULATOR_LINE) const {
        visit(&element, updated, is_shared, false, line);
        return element;
    }
};

}  // namespace races
