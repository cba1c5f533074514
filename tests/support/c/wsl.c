/* The Windows half of the stand-in for wsl.exe. Like the real one, it is only a client: it hands
 * its command line to a service, and relays the standard streams. tests/support/wsl_service.py is
 * that service, and names the WSL source that each behaviour follows.
 *
 * A message is a letter, four bytes of length, and the data. */
#include <winsock2.h>
#include <windows.h>
#include <shellapi.h>
#include <stdlib.h>

#define CHUNK 65536
static SOCKET service;

static void send_message(char kind, const void *data, DWORD length) {
    char header[5] = {kind};
    memcpy(header + 1, &length, 4);
    send(service, header, 5, 0);
    send(service, data, length, 0);
}

static void receive(void *into, DWORD length) {
    for (int got; length; length -= got, into = (char *)into + got)
        if ((got = recv(service, into, length, 0)) <= 0) ExitProcess(-1);
}

static BOOL is_console(DWORD stream) {
    DWORD mode;
    return GetConsoleMode(GetStdHandle(stream), &mode);
}

/* svccomm.cpp, SvcComm::LaunchProcess: it reads its input whether or not Linux does. */
static DWORD WINAPI relay_input(void *unused) {
    static char buffer[CHUNK];
    DWORD length;
    while (ReadFile(GetStdHandle(STD_INPUT_HANDLE), buffer, CHUNK, &length, NULL) && length)
        send_message('I', buffer, length);
    send_message('I', "", 0);
    return 0;
}

static void say_what_was_asked(void) {
    int count;
    WCHAR **words = CommandLineToArgvW(GetCommandLineW(), &count);
    for (int index = 1; index < count; index++)
        send_message('A', words[index], 2 * wcslen(words[index]));
    for (WCHAR *entry = GetEnvironmentStringsW(); *entry; entry += wcslen(entry) + 1)
        send_message('V', entry, 2 * wcslen(entry));
    char consoles[] = {
        is_console(STD_INPUT_HANDLE), is_console(STD_OUTPUT_HANDLE), is_console(STD_ERROR_HANDLE)};
    send_message('G', consoles, sizeof consoles);
}

int main(void) {
    static char buffer[CHUNK];
    WSADATA started;
    int yes = 1;
    WSAStartup(MAKEWORD(2, 2), &started);
    struct sockaddr_in address = {AF_INET, htons(atoi(getenv("STANDIN_WSL_PORT")))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    service = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(service, IPPROTO_TCP, TCP_NODELAY, (char *)&yes, sizeof yes);
    if (connect(service, (struct sockaddr *)&address, sizeof address)) return -1;
    say_what_was_asked();

    HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
    DWORD mode, length, written;
    BOOL has_console = GetConsoleMode(input, &mode);
    for (char kind;;) {
        receive(&kind, 1);
        receive(&length, 4);
        receive(buffer, length);
        if (kind == 'S') {
            /* ConsoleState.cpp, SetInteractiveMode: Ctrl-C becomes a key like any other. */
            DWORD cooked = ENABLE_ECHO_INPUT | ENABLE_LINE_INPUT | ENABLE_PROCESSED_INPUT;
            if (has_console) SetConsoleMode(input, mode & ~cooked);
            CreateThread(NULL, 0, relay_input, NULL, 0, NULL);
        } else if (kind == 'X') {
            if (has_console) SetConsoleMode(input, mode);
            ExitProcess(*(DWORD *)buffer);
        } else {
            HANDLE stream = GetStdHandle(kind == 'O' ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
            WriteFile(stream, buffer, length, &written, NULL);
        }
    }
}
