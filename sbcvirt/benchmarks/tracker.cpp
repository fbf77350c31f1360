// Grab a frame, find and box its red objects, perhaps show it, and time every frame. One thread.
// Build with: c++ -O2 -I/usr/include/opencv4 tracker.cpp -lopencv_imgproc -lopencv_core
// -DCAPTURE -lopencv_videoio adds cameras and video files, and -DWINDOW -lopencv_highgui a display.
// With TRACKER_DENOISE=N in the environment, each frame first goes through a noise filter N times.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <opencv2/imgproc.hpp>
#ifdef CAPTURE
#include <opencv2/videoio.hpp>
#endif
#ifdef WINDOW
#include <opencv2/highgui.hpp>
#endif

#define NAME "sbcvirt-tracker"

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Boxes = std::vector<cv::Rect>;
using Failure = std::runtime_error;

constexpr size_t REEL_BYTES = 128 << 20;
constexpr size_t GENERATED_FRAMES = 8;
constexpr int GENERATED_OBJECTS = 3;
constexpr int SPECK = 2000;  // less than one part in this many of the frame is no object
constexpr int FILTER_WIDTH = 5;
constexpr double GRAIN = 25;  // colours that differ by much more than this are not mixed
constexpr int MOST_PASSES = 100;

std::string text(cv::Size size) { return std::to_string(size.width) + "x" + std::to_string(size.height); }

// Keeps its buffers, so that no frame pays for allocating them.
class Finder {
  public:
    explicit Finder(int passes) : passes(passes) {}

    Boxes find(const cv::Mat &frame) {
        cv::cvtColor(denoised(frame), hsv, cv::COLOR_BGR2HSV);
        // Red lies at both ends of the hue's range, 0 to 179.
        cv::inRange(hsv, cv::Scalar(0, 120, 70), cv::Scalar(10, 255, 255), red);
        cv::inRange(hsv, cv::Scalar(170, 120, 70), cv::Scalar(179, 255, 255), crimson);
        red |= crimson;
        cv::morphologyEx(red, red, cv::MORPH_OPEN, cv::Mat());
        const int count = cv::connectedComponentsWithStats(red, labels, stats, centres);
        Boxes boxes;
        for (int label = 1; label < count; label++) {
            const int *of = stats.ptr<int>(label);
            if (of[cv::CC_STAT_AREA] >= frame.size().area() / SPECK)
                boxes.emplace_back(
                    of[cv::CC_STAT_LEFT], of[cv::CC_STAT_TOP], of[cv::CC_STAT_WIDTH], of[cv::CC_STAT_HEIGHT]);
        }
        return boxes;
    }

  private:
    // A bilateral filter evens out grain and keeps edges, so an object's box stays where it is.
    const cv::Mat &denoised(const cv::Mat &frame) {
        const cv::Mat *last = &frame;
        for (int pass = 0; pass < passes; pass++) {
            cv::bilateralFilter(*last, smooth[pass % 2], FILTER_WIDTH, GRAIN, FILTER_WIDTH);
            last = &smooth[pass % 2];
        }
        return *last;
    }

    int passes;
    cv::Mat smooth[2], hsv, red, crimson, labels, stats, centres;
};

struct Source {
    virtual ~Source() = default;
    // Wait for the next frame, and return when it was there.
    virtual Clock::time_point grab(cv::Mat &frame) = 0;
    virtual bool waits() const { return true; }
    // The objects of the last frame, if they are known.
    virtual const Boxes *truth() const { return nullptr; }
};

// Frames that were all made before the clock started, played in a loop at a camera's pace.
struct Reel : Source {
    std::vector<cv::Mat> frames;
    std::vector<Boxes> objects;

    explicit Reel(double fps) : fps(fps) {}

    static size_t room(cv::Size size) { return std::max<size_t>(2, REEL_BYTES / 3 / size.area()); }

    Clock::time_point grab(cv::Mat &frame) override {
        Clock::time_point there = Clock::now();
        if (played == 0) began = there;
        if (waits()) {
            // As with a camera, frames that came while we were busy are lost, but for the newest.
            tick = std::max(tick + 1, static_cast<long long>(Seconds(there - began).count() * fps));
            there = std::max(there, began + std::chrono::duration_cast<Clock::duration>(Seconds(tick / fps)));
            std::this_thread::sleep_until(there);
        }
        frames[played++ % frames.size()].copyTo(frame);
        return there;
    }

    bool waits() const override { return fps > 0; }

    const Boxes *truth() const override {
        return objects.empty() ? nullptr : &objects[(played - 1) % objects.size()];
    }

  private:
    double fps;
    Clock::time_point began;
    long long tick = 0;
    size_t played = 0;
};

// On grainy grey, a red square moves along each of three lanes, past one of another colour.
std::unique_ptr<Source> generated(cv::Size size, double fps) {
    const cv::Scalar reds[GENERATED_OBJECTS] = {{20, 20, 220}, {50, 10, 180}, {10, 40, 250}};
    const cv::Scalar others[GENERATED_OBJECTS] = {{220, 60, 20}, {40, 200, 40}, {20, 220, 230}};
    const int lane = size.height / GENERATED_OBJECTS, side = std::min(lane, size.width / 2) * 2 / 3;
    cv::Mat ground(size, CV_8UC3);
    cv::RNG(1).fill(ground, cv::RNG::UNIFORM, 96, 128);
    auto reel = std::make_unique<Reel>(fps);
    const int count = static_cast<int>(std::min(GENERATED_FRAMES, Reel::room(size)));
    for (int number = 0; number < count; number++) {
        cv::Mat frame = ground.clone();
        Boxes boxes;
        for (int n = 0; n < GENERATED_OBJECTS; n++) {
            const int left = (size.width - side) * ((number + 3 * n) % count) / (count - 1);
            const cv::Rect box(left, n * lane + (lane - side) / 2, side, side);
            frame(cv::Rect(size.width - side - left, box.y, side, side)) = others[n];
            frame(box) = reds[n];
            boxes.push_back(box);
        }
        reel->frames.push_back(frame);
        reel->objects.push_back(boxes);
    }
    return reel;
}

#ifdef CAPTURE
std::unique_ptr<Source> video(const std::string &path, cv::Size size, double fps) {
    cv::VideoCapture file(path, cv::CAP_FFMPEG);
    auto reel = std::make_unique<Reel>(fps);
    for (cv::Mat decoded; reel->frames.size() < Reel::room(size) && file.read(decoded);) {
        reel->frames.emplace_back();
        cv::resize(decoded, reel->frames.back(), size, 0, 0, cv::INTER_AREA);
    }
    if (reel->frames.empty()) throw Failure("the video holds no frame that FFmpeg can read. Use another file");
    return reel;
}

struct Camera : Source {
    Camera(const std::string &path, cv::Size size, double fps) : path(path), device(path, cv::CAP_V4L2) {
        if (!device.isOpened())
            throw Failure("cannot open " + path + " as a camera. Check that it is one, that nothing else "
                          "uses it, and that a guest has it as its `device`");
        device.set(cv::CAP_PROP_FRAME_WIDTH, size.width);
        device.set(cv::CAP_PROP_FRAME_HEIGHT, size.height);
        if (fps > 0) device.set(cv::CAP_PROP_FPS, fps);
    }

    Clock::time_point grab(cv::Mat &frame) override {
        const bool grabbed = device.grab();
        const Clock::time_point there = Clock::now();
        if (!grabbed || !device.retrieve(frame) || frame.type() != CV_8UC3)
            throw Failure(path + " gave no colour frame. Check its cable and power");
        return there;
    }

  private:
    std::string path;
    cv::VideoCapture device;
};
#endif

std::unique_ptr<Source> open_source(const std::string &name, cv::Size size, double fps) {
    if (name == "generated") return generated(size, fps);
#ifdef CAPTURE
    if (name.rfind("/dev/", 0) == 0) return std::make_unique<Camera>(name, size, fps);
    return video(name, size, fps);
#else
    throw Failure("this build has no cameras or video files. Build it with -DCAPTURE");
#endif
}

void show([[maybe_unused]] const cv::Mat &frame) {
#ifdef WINDOW
    cv::imshow(NAME, frame);
    cv::waitKey(1);  // nothing is painted until the window's events are handled
#endif
}

// Nothing is printed until the last frame is done.
void track(Source &source, cv::Size asked, size_t least_frames, double least_seconds, int passes) {
    Finder finder(passes);
    cv::Mat frame;
    std::vector<std::pair<Seconds, Seconds>> times;
    times.reserve(least_frames);
    size_t objects = 0;
    const Clock::time_point began = Clock::now();
    while (times.size() < least_frames || Seconds(Clock::now() - began).count() < least_seconds) {
        const Clock::time_point start = Clock::now(), there = source.grab(frame);
        const Boxes boxes = finder.find(frame);
        for (const cv::Rect &box : boxes) cv::rectangle(frame, box, cv::Scalar(0, 255, 0), 2);
        show(frame);
        const Clock::time_point end = Clock::now();
        times.emplace_back(end - start, end - there);
        objects += boxes.size();
        const Boxes *truth = source.truth();
        if (truth && !std::is_permutation(boxes.begin(), boxes.end(), truth->begin(), truth->end()))
            throw Failure("at " + text(asked) + " the objects were not found where they were put. Check the "
                          "board's power and cooling, and its OpenCV");
    }
    std::printf("asked=%s delivered=%s frames=%zu objects=%zu microseconds: frame%s\n", text(asked).c_str(),
                text(frame.size()).c_str(), times.size(), objects, source.waits() ? " work" : "");
    for (const auto &[whole, work] : times)
        std::printf(source.waits() ? "%.0f %.0f\n" : "%.0f\n", 1e6 * whole.count(), 1e6 * work.count());
}

double number(const std::string &name, const char *given, double least) {
    char *end;
    const double value = std::strtod(given, &end);
    if (end == given || *end || !(value >= least && value <= 1e6))
        throw Failure("set " + name + " to a number from " + std::to_string(static_cast<int>(least)) +
                      " to 1000000, not '" + given + "'");
    return value;
}

int denoising_passes() {
    const char *given = std::getenv("TRACKER_DENOISE");
    if (!given) return 0;
    char *end;
    const long passes = std::strtol(given, &end, 10);
    if (end == given || *end || passes < 0 || passes > MOST_PASSES)
        throw Failure("set denoise to a whole number from 0 to " + std::to_string(MOST_PASSES) + ", not '" +
                      given + "'");
    return static_cast<int>(passes);
}

std::vector<cv::Size> resolutions(const std::string &given) {
    std::vector<cv::Size> sizes;
    std::istringstream words(given);
    for (std::string word; words >> word;) {
        cv::Size size;
        if (std::sscanf(word.c_str(), "%4dx%4d", &size.width, &size.height) != 2 || text(size) != word ||
            std::min(size.width, size.height) < 32 || std::count(sizes.begin(), sizes.end(), size))
            throw Failure("set resolutions to different sizes from 32x32 to 9999x9999, not '" + word + "'");
        sizes.push_back(size);
    }
    if (sizes.empty()) throw Failure("set resolutions to sizes such as 640x480");
    return sizes;
}

// For checking the finder on pictures from elsewhere: raw BGR frames in, a line of boxes for each out.
void list_boxes(cv::Size size) {
    Finder finder(denoising_passes());
    for (cv::Mat frame(size, CV_8UC3); std::fread(frame.data, 3 * frame.total(), 1, stdin);) {
        for (const cv::Rect &box : finder.find(frame))
            std::printf("%d,%d,%d,%d ", box.x, box.y, box.width, box.height);
        std::puts("");
    }
}

}  // namespace

int main(int argc, char **argv) try {
    const std::string first = argc > 1 ? argv[1] : "";
    cv::setNumThreads(0);
    if (first == "--version") {
        std::printf(NAME " 1, OpenCV %s\n", cv::getVersionString().c_str());
    } else if (first == "--boxes" && argc == 3) {
        list_boxes(resolutions(argv[2])[0]);
    } else if (argc == 6) {
        const std::vector<cv::Size> sizes = resolutions(argv[2]);
        const double frames = number("frames", argv[3], 1), seconds = number("seconds", argv[4], 0);
        const double fps = number("fps", argv[5], 0);
        const int passes = denoising_passes();
        std::puts(NAME " begins");
        if (std::getenv("TRACKER_DENOISE")) std::printf("denoise=%d\n", passes);
        for (const cv::Size &size : sizes)
            track(*open_source(first, size, fps), size, static_cast<size_t>(frames), seconds, passes);
        std::puts(NAME " is done");
    } else {
        throw Failure("give SOURCE RESOLUTIONS FRAMES SECONDS FPS, or --boxes RESOLUTION, or --version");
    }
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, NAME ": %s.\n", error.what());
    return 2;
}
