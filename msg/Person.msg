uint32 track
geometry_msgs/Point center            # Of the person's box, along the axes of the cloud's frame, in metres
geometry_msgs/Vector3 size
float32 confidence                    # The detector's, from 0 to 1
geometry_msgs/Point position          # That centre, in People.fixed_frame
geometry_msgs/Vector3 velocity        # Level, along that frame's axes, in metres a second
string posture                        # "standing", "sitting", "lying" or "unknown"
geometry_msgs/Vector3 facing          # A level unit vector along the fixed frame's axes, or zero if it isn't known
