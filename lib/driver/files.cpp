#include "driver/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <deque>
#include <filesystem>
#include <utility>

#include "driver/progress_line.h"
#include "driver/threads.h"
#include "tirflat/support/diagnostic.h"
#include "tirflat/support/limits.h"

namespace tirflat {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;

[[noreturn]] void failWithErrno(std::string_view verb, std::string_view name) {
  fail({}, "cannot ", verb, " ", name, ": ", std::strerror(errno));
}

std::string inQuotes(std::string_view path) { return concat("'", path, "'"); }

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  operator int() const { return number_; }
  /// Some file systems report a full disk only here.
  bool close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

/// Whether the call that just failed should be made again. Waits if the descriptor does not block.
bool shouldRetry(int descriptor, short events) {
  pollfd request{descriptor, events, 0};
  return errno == EINTR || (errno == EAGAIN && (poll(&request, 1, -1) >= 0 || errno == EINTR));
}

std::string readAll(int descriptor, std::string_view name) {
  const auto checkSize = [&](size_t size) {
    if (size > kMaxInputBytes) fail({}, name, " is larger than the limit of ", kMaxInputBytes >> 20, " MB");
  };
  struct stat status {};
  const bool sized = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  checkSize(sized ? status.st_size : 0);
  // One byte more than the file, so that the read which finds its end needs no larger buffer.
  std::string bytes(sized ? status.st_size + 1 : 1 << 14, '\0');
  size_t size = 0;
  while (true) {
    if (size == bytes.size()) bytes.resize(std::min(size + std::min<size_t>(size, 1 << 20), kMaxInputBytes + 1));
    const ssize_t count = ::read(descriptor, bytes.data() + size, bytes.size() - size);
    if (count == 0) break;
    if (count < 0 && !shouldRetry(descriptor, POLLIN)) failWithErrno("read", name);
    if (count > 0) checkSize(size += count);
  }
  bytes.resize(size);
  return bytes;
}

bool writeAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && !shouldRetry(descriptor, POLLOUT)) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

void writePieces(Descriptor& descriptor, const OutputFile& file) {
  for (const std::string& piece : file.pieces) {
    if (!writeAll(descriptor, piece)) failWithErrno("write", inQuotes(file.path));
  }
}

/// Where a chain of symbolic links ends, whether or not a file is there.
fs::path followLinks(fs::path path) {
  std::error_code error;
  for (int i = 0; i < kMaxLinks && fs::is_symlink(path, error); ++i) {
    path.replace_filename(fs::read_symlink(path, error));
  }
  return path;
}

/// A pipe, a device or an open descriptor is written to, never replaced.
bool isStream(const std::string& path) {
  std::error_code error;
  return path == "-" || path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || fs::is_other(path, error);
}

void writeStream(const OutputFile& file, Console& console) {
  if (file.path == "-") {
    for (const std::string& piece : file.pieces) console.write(piece);
    return;
  }
  Descriptor descriptor(open(file.path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (descriptor < 0) failWithErrno("write", inQuotes(file.path));
  writePieces(descriptor, file);
}

/// Does all that can fail before `commit` touches the file. Usually that is to write a new file beside it.
/// A file with other hard links, or in a folder that cannot be changed, has room reserved and is then overwritten.
class StagedFile {
 public:
  explicit StagedFile(const OutputFile& file) : file_(file), target_(followLinks(file.path)) {}
  StagedFile(const StagedFile&) = delete;
  ~StagedFile() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  void stage() {
    const Descriptor existing(open(target_.c_str(), O_WRONLY | O_CLOEXEC));
    if (existing < 0) {
      if (errno != ENOENT || file_.path.empty() || !writeTemporary(nullptr)) refuse();
      return;
    }
    struct stat status {};
    if (fstat(existing, &status) != 0) refuse();
    if (status.st_nlink > 1 || !writeTemporary(&status)) reserveRoom(existing, status.st_size);
  }

  void commit() {
    if (!temporary_.empty() && rename(temporary_.c_str(), target_.c_str()) == 0) {
      temporary_.clear();
      return;
    }
    // A file that is mounted on its own cannot be replaced either.
    Descriptor existing(open(target_.c_str(), O_WRONLY | O_CLOEXEC));
    if (existing < 0) refuse();
    writePieces(existing, file_);
    if (ftruncate(existing, size()) != 0 || !existing.close()) refuse();
  }

 private:
  [[noreturn]] void refuse() const { failWithErrno("write", inQuotes(file_.path)); }

  off_t size() const {
    size_t total = 0;
    for (const std::string& piece : file_.pieces) total += piece.size();
    return static_cast<off_t>(total);
  }

  int createTemporary() {
    for (int attempt = 0;; ++attempt) {
      fs::path path = target_.parent_path() / concat(".tirflat-", getpid(), "-", attempt);
      const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      if (descriptor >= 0) temporary_ = std::move(path);
      if (descriptor >= 0 || errno != EEXIST) return descriptor;
    }
  }

  /// Gives false if the folder takes no new file.
  bool writeTemporary(const struct stat* original) {
    Descriptor descriptor(createTemporary());
    if (descriptor < 0) return false;
    if (original) {
      // Only a privileged user may give a file away, and not every file system has modes: neither is worth failing for.
      [[maybe_unused]] const int owned = fchown(descriptor, original->st_uid, original->st_gid);
      fchmod(descriptor, original->st_mode & 0777);
    }
    writePieces(descriptor, file_);
    if (!descriptor.close()) refuse();
    return true;
  }

  /// Grows the file with real bytes and shrinks it again, which shows that the new contents will fit.
  void reserveRoom(int existing, off_t oldSize) const {
    if (size() <= oldSize) return;
    const bool fits = lseek(existing, 0, SEEK_END) >= 0 && writeAll(existing, std::string(size() - oldSize, '\n'));
    const int reason = errno;
    if (ftruncate(existing, oldSize) != 0) refuse();
    errno = reason;
    if (!fits) refuse();
  }

  const OutputFile& file_;
  fs::path target_;
  fs::path temporary_;
};

}  // namespace

std::string readFile(const std::string& path, Console& console) {
  if (path == "-") return console.read();
  const Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (descriptor < 0) failWithErrno("read", inQuotes(path));
  return readAll(descriptor, inQuotes(path));
}

void writeFiles(std::span<const OutputFile> files, Console& console) {
  std::vector<const OutputFile*> regular;
  for (const OutputFile& file : files) {
    if (isStream(file.path)) {
      writeStream(file, console);
    } else {
      regular.push_back(&file);
    }
  }
  if (regular.empty()) return;
  // Ctrl-C waits for these few writes, so that it leaves neither a temporary nor half of the outputs.
  const SignalsDeferred deferred;
  std::deque<StagedFile> staged;
  for (const OutputFile* file : regular) staged.emplace_back(*file).stage();
  for (StagedFile& file : staged) file.commit();
}

void checkWritable(const std::string& output) {
  std::error_code error;
  if (output == "-") return;
  if (fs::is_directory(output, error)) fail({}, "cannot write '", output, "': ", std::strerror(EISDIR));
  const fs::path place = fs::exists(output, error) ? fs::path(output) : fs::path(output).parent_path() / ".";
  if (access(place.c_str(), W_OK) != 0) fail({}, "cannot write '", output, "': ", std::strerror(errno));
}

bool isSameFile(const std::string& first, const std::string& second) {
  if (isStream(first) || isStream(second)) return false;
  std::error_code error;
  if (fs::exists(first, error)) return fs::equivalent(first, second, error);
  const fs::path one = followLinks("." / fs::path(first));
  const fs::path other = followLinks("." / fs::path(second));
  return one.filename() == other.filename() && fs::equivalent(one.parent_path(), other.parent_path(), error);
}

std::string SystemConsole::read() {
  const ProgressLine::Pause pause;
  return readAll(STDIN_FILENO, "standard input");
}

std::string SystemConsole::readSome() {
  char bytes[size_t{64} << 10];
  while (true) {
    const ssize_t count = ::read(STDIN_FILENO, bytes, sizeof bytes);
    if (count >= 0) return {bytes, static_cast<size_t>(count)};
    if (!shouldRetry(STDIN_FILENO, POLLIN)) failWithErrno("read", "standard input");
  }
}

void SystemConsole::write(std::string_view text) {
  const ProgressLine::Pause pause;
  if (!writeAll(STDOUT_FILENO, text)) failWithErrno("write", "standard output");
}

void SystemConsole::writeError(std::string_view text) {
  const ProgressLine::Pause pause;
  writeAll(STDERR_FILENO, text);
}

bool SystemConsole::inputIsTerminal() const { return isatty(STDIN_FILENO) != 0; }
bool SystemConsole::errorIsTerminal() const { return isatty(STDERR_FILENO) != 0; }

}  // namespace tirflat
